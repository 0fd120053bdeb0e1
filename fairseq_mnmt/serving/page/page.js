// Text reaches the page through textContent only, so it is never read as markup.
const byId = (id) => document.getElementById(id);
const [source, target, text, key, results] = ["source", "target", "text", "key", "results"].map(byId);
const HTML = /<\/[a-z][^<>]*>|^\s*<(!doctype|!--|[a-z][a-z\d]*[\s/>])/i;

let languages, settings; // the server's, once it has answered
let file = null; // translated in place of the text
let from = null; // the source language, chosen or detected
let best = null; // the first translation shown
let turn = new AbortController(); // of the work for the latest input
let work;

/** A fault that the user can do nothing about but try again. */
class Outage extends Error {}

async function ask(route, fields, signal) {
  const request = { signal };
  if (fields?.file) {
    Object.assign(request, { method: "POST", body: new FormData() });
    for (const field of Object.entries(fields)) request.body.append(...field);
  } else if (fields) {
    const headers = { "Content-Type": "application/json" };
    Object.assign(request, { method: "POST", headers, body: JSON.stringify(fields) });
  }
  const response = await fetch(route, request).catch(() => {
    throw new Outage("The server does not answer. It may have stopped, or you may be offline.");
  });
  const answer = await response.json().catch(() => null);
  signal?.throwIfAborted();
  if (response.ok && answer) return answer;
  if ([400, 403].includes(response.status) && answer?.error) throw new Error(answer.error);
  throw new Outage(answer?.error ?? `The server is not working (status ${response.status}).`);
}

// Text stays in its tab, and out of the history. A new tab starts with the last languages.
function remember() {
  const chosen = { source: source.value, target: target.value };
  const typed = { text: text.value, key: key.value, html: byId("html").checked };
  try {
    sessionStorage.setItem("typed", JSON.stringify(typed));
    if (languages) for (const store of [sessionStorage, localStorage]) store.setItem("chosen", JSON.stringify(chosen));
  } catch {} // Storage may be full, or turned off.
}

function recalled(name) {
  try {
    return JSON.parse(sessionStorage.getItem(name) ?? localStorage.getItem(name)) ?? {};
  } catch {
    return {};
  }
}

const languageOf = (code) => languages.find((each) => each.code === code);
const offers = (select, code) => [...select.options].some((each) => each.value === code);
const number = (count) => count.toLocaleString("en");

function choose(select, ...wanted) {
  select.value = wanted.find((code) => offers(select, code)) ?? select.options[0].value;
  select.dataset.last = select.value;
}

async function loadLanguages(signal) {
  [languages, settings] = await Promise.all(["languages", "frontend/settings"].map((x) => ask(x, null, signal)));
  languages.sort((a, b) => a.name.localeCompare(b.name));
  const options = (list) => list.map(({ name, code }) => new Option(name, code));
  const first = settings.language;
  const chosen = source.value ? { source: source.value, target: target.value } : recalled("chosen");
  const targets = new Set(languages.flatMap((each) => each.targets));
  source.replaceChildren(...options([first.source, ...languages.filter((each) => each.targets.length)]));
  target.replaceChildren(...options(languages.filter((each) => targets.has(each.code))));
  choose(source, chosen.source);
  choose(target, chosen.target, first.target.code);
  byId("languages").disabled = false;
  byId("key-row").hidden = !settings.keyRequired;
  byId("file").accept = settings.supportedFilesFormat.join();
}

function showInput() {
  const size = [...text.value].length;
  text.hidden = Boolean(file);
  byId("chosen").hidden = !file;
  byId("file-name").textContent = file?.name ?? "";
  byId("html-row").hidden = Boolean(file) || !HTML.test(text.value);
  byId("count").textContent = file || !size || !settings ? "" : `${number(size)} / ${number(settings.charLimit)}`;
  byId("count").classList.toggle("over", size > settings?.charLimit);
}

/** The fields that say what to translate, or null if there is nothing. */
function original() {
  if (!file && !text.value.trim()) return null;
  if (settings.keyRequired && !key.value) throw new Error("This server needs an API key. Enter it above the text.");
  if (file?.size > settings.fileLimit) {
    throw new Error(`The file is too large: the limit is ${number(settings.fileLimit / 1e6)} MB. Send it in parts.`);
  }
  if (file) return { file, api_key: key.value };
  if ([...text.value].length > settings.charLimit) {
    throw new Error(`The limit is ${number(settings.charLimit)} characters. Shorten the text, or send it as a file.`);
  }
  const isHtml = !byId("html-row").hidden && byId("html").checked;
  return { q: text.value, format: isHtml ? "html" : "text", api_key: key.value };
}

async function translate(signal) {
  from = source.value;
  const given = original();
  if (from === "auto") from = given && languageOf((await ask("detect", given, signal))[0].language)?.code;
  if (!from && given) throw new Error("This does not look like any of the model's languages. Choose one under From.");
  if (!from) return show([{ title: "Translation" }]);

  const [own, other] = [from, target.value].map(languageOf);
  if (own === other) throw new Error(`This is ${own.name} already. Choose another language under Into.`);
  if (!own.targets.includes(other.code)) throw new Error(`The model cannot translate ${own.name} into ${other.name}.`);
  const direction = { source: from, target: other.code };
  const { ways, advice } = await ask(`frontend/ways?${new URLSearchParams(direction)}`, null, signal);
  const answered = async (way) => {
    const fields = { ...given, ...direction, ...way.fields, confidence: true };
    const answer = given && (await ask(file ? "translate_file" : "translate", fields, signal));
    // The figures for HTML are its passages', and not its lines'.
    if (given?.format === "html") answer.lowest = Math.min(...answer.confidence.splice(0));
    return { ...way, ...answer };
  };
  show(await Promise.all(ways.slice(0, file ? 1 : undefined).map(answered)), advice);
}

function show(ways, advice = ["", ""]) {
  best = ways[0]?.translatedText;
  results.replaceChildren(...ways.map(card));
  advice.forEach((sentence, index) => (byId("advice").children[index].textContent = sentence));
  byId("legend").hidden = !results.querySelector("[data-confidence]");
}

function card(way) {
  const article = byId("result").content.firstElementChild.cloneNode(true);
  const [title, badge, copy, warning, box, note] = article.querySelectorAll("h2, .badge, button, .box, p");
  title.textContent = way.title;
  badge.hidden = !way.recommended;
  if (Number.isFinite(way.lowest)) {
    note.textContent = `The model's confidence in its least sure passage is ${Math.round(100 * way.lowest)} of 100.`;
  }
  warning.textContent = way.warning ?? "";
  if (way.translatedFileUrl) {
    const href = `download_file/${way.translatedFileUrl.split("/").at(-1)}`; // A proxy may add a prefix.
    const textContent = `Download ${way.name}`;
    box.append(Object.assign(document.createElement("a"), { href, textContent, download: way.name }));
  } else if (way.translatedText) {
    box.lang = target.value.replaceAll("_", "-");
    box.append(...way.translatedText.split("\n").map((line, index) => lineOf(line, way.confidence?.[index])));
    copy.hidden = false;
    copy.addEventListener("click", async () => {
      copy.textContent = (await copied(way.translatedText, box)) ? "Copied" : "Copy it by hand";
    });
  }
  return article;
}

function lineOf(textContent, confidence) {
  const line = Object.assign(document.createElement("div"), { textContent, className: "line", dir: "auto" });
  if (!textContent) line.append(document.createElement("br")); // Or a selection would skip it.
  if (typeof confidence === "number") line.dataset.confidence = Math.round(100 * confidence);
  return line;
}

async function copied(translation, box) {
  try {
    await navigator.clipboard.writeText(translation);
    return true;
  } catch { // A page that came over plain HTTP from another machine has no `clipboard`.
    getSelection().selectAllChildren(box);
    return document.execCommand("copy");
  }
}

/** Dropping the last turn's requests closes their connections, and the server stops work on them. */
function update(pause = 0) {
  turn.abort();
  const { signal } = (turn = new AbortController());
  remember();
  showInput();
  results.ariaBusy = "true";
  work = (async () => {
    let problem = null;
    try {
      await new Promise((resolve) => setTimeout(resolve, pause));
      signal.throwIfAborted();
      // After an outage, the server may have another model or other settings.
      if (!languages || !byId("retry").hidden) await loadLanguages(signal).then(showInput);
      await translate(signal);
    } catch (error) {
      problem = error;
    }
    if (signal.aborted) return;
    if (problem) show([]);
    results.ariaBusy = "false";
    const detected = source.value === "auto" && languageOf(from);
    byId("detected").textContent = detected ? `Detected: ${detected.name}` : "";
    byId("problem").hidden = !problem;
    byId("error").textContent = problem?.message ?? "";
    byId("retry").hidden = !(problem instanceof Outage);
    byId("swap").disabled = !offers(target, source.value === "auto" ? from : source.value) || !offers(source, target.value);
  })();
}

function take(files) {
  [file = null] = files;
  show([{ title: "Translation" }]);
  update();
}

for (const input of [text, key]) input.addEventListener("input", () => update(settings?.frontendTimeout));
for (const [select, other] of [[source, target], [target, source]]) {
  select.addEventListener("change", () => {
    // The other one stays, unless the two would be the same.
    const rest = [...other.options].map((each) => each.value).filter((code) => code !== select.value);
    if (other.value === select.value) choose(other, select.dataset.last, ...rest);
    choose(select, select.value);
    update();
  });
}
byId("swap").addEventListener("click", async () => {
  const { signal } = turn;
  await work; // The translation of an older text must not replace a newer one.
  if (signal.aborted || byId("swap").disabled) return;
  const into = source.value === "auto" ? from : source.value;
  choose(source, target.value);
  choose(target, into);
  text.value = best ?? text.value;
  update();
});
byId("html").addEventListener("change", () => update());
byId("retry").addEventListener("click", () => update());
byId("choose").addEventListener("click", () => byId("file").click());
byId("file").addEventListener("change", (event) => {
  take(event.target.files);
  event.target.value = ""; // So that the same file can be chosen again.
});
byId("remove").addEventListener("click", () => {
  take([]);
  text.focus();
});
for (const kind of ["dragover", "dragleave", "drop"]) {
  addEventListener(kind, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dropping", kind === "dragover");
    if (kind === "drop") take(event.dataTransfer.files);
  });
}

const typed = recalled("typed");
text.value ||= typed.text ?? "";
key.value ||= typed.key ?? "";
byId("html").checked = typed.html ?? true;
update();
