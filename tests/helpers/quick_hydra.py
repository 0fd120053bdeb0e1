"""Saves over a second in each fairseq command, which it spends on building its configuration.

omegaconf 2.0 copies a node's whole tree with the node, hundreds of times; here a copy keeps its
parent. And hydra parses the same 300 defaults each time. A test checks that a run ends as it does
without this, and commands in fresh processes never have it.
"""

from copy import deepcopy
from unittest.mock import patch

from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig, ListConfig, ValueNode

_parse_rule, _parsed = OverridesParser.parse_rule, {}


def _parse_once(parser, *rule):
    if rule not in _parsed:
        _parsed[rule] = _parse_rule(parser, *rule)
    return deepcopy(_parsed[rule])


def _copy_node(node, memo):
    twin, metadata = _shallow(node), _shallow(node._metadata)
    metadata.flags, metadata.resolver_cache = dict(metadata.flags), metadata.resolver_cache.copy()
    state, name = vars(twin), "_val" if isinstance(node, ValueNode) else "_content"
    state["_metadata"], state[name] = metadata, (content := deepcopy(state[name], memo))
    if name == "_content" and isinstance(content, dict | list):
        for child in content.values() if isinstance(content, dict) else content:
            vars(child)["_parent"] = twin
    return twin


def _shallow(thing):
    twin = object.__new__(type(thing))
    vars(twin).update(vars(thing))
    return twin


_NODES = (DictConfig, ListConfig, *ValueNode.__subclasses__())
_PATCHES = [patch.object(kind, "__deepcopy__", _copy_node) for kind in _NODES]
_PATCHES.append(patch.object(OverridesParser, "parse_rule", _parse_once))


def install():
    for each in _PATCHES:
        each.start()


def uninstall():
    for each in _PATCHES:
        each.stop()
