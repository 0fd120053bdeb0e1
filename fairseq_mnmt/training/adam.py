"""The step of fairseq's Adam as one kernel, where fairseq takes eight or more for each tensor."""

import math
from collections import defaultdict
from typing import Any

import torch


@torch.no_grad()
def fused_step(optimizer: torch.optim.Optimizer, closure: None = None) -> None:
    """It keeps fairseq's state and its results, so either can go on from the other."""
    for group in optimizer.param_groups:
        # A language's own weights have had fewer steps, if it sat some updates out.
        by_step: dict[int, list[Any]] = defaultdict(list)
        for parameter in (x for x in group["params"] if x.grad is not None):
            if not (state := optimizer.state[parameter]):
                state["step"] = 0
                state["exp_avg"], state["exp_avg_sq"] = map(torch.zeros_like, [parameter] * 2)
            state["step"] += 1
            by_step[state["step"]].append(parameter)
        for step, parameters in by_step.items():
            torch._fused_adamw_(
                parameters,
                [x.grad for x in parameters],
                [optimizer.state[x]["exp_avg"] for x in parameters],
                [optimizer.state[x]["exp_avg_sq"] for x in parameters],
                [],
                [parameters[0].new_full((), step, dtype=torch.float32)] * len(parameters),
                lr=group["lr"],
                beta1=group["betas"][0],
                beta2=group["betas"][1],
                weight_decay=group["weight_decay"],
                # fairseq adds it before it corrects the bias, and torch after.
                eps=group["eps"] / math.sqrt(1 - group["betas"][1] ** step),
                amsgrad=False,
                maximize=False,
            )
