"""A model's matmuls on one device, each with its types."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from perfmodel.arithmetic import ceil_div
from perfmodel.errors import InputError
from perfmodel.files import PathLike
from perfmodel.formats.models import attention, mlps
from perfmodel.formats.models.config import Config, is_on
from perfmodel.formats.models.layers import Degrees, Layer
from perfmodel.formats.models.modules import Module
from perfmodel.formats.models.quantisation import Quantisation, read_quantisation
from perfmodel.formats.models.schemes import Scheme
from perfmodel.problem.dtypes import DTYPES, dtype_named
from perfmodel.problem.matmul import Matmul

_WITHOUT_VOCABULARY_HEAD = ("classification", "reward", "questionanswering")
_NEXT_TOKEN_KEYS = ("num_nextn_predict_layers", "mtp_num_hidden_layers", "num_mtp_modules")


class Retyping(NamedTuple):
    """What replaces the checkpoint's types."""

    dtype: str | None = None  # of every layer
    quant_dtype: str | None = None  # of the quantised layers, or those that usually are


class Projection(NamedTuple):
    """A layer, or those of its blocks and modules that have the same types."""

    layer: Layer
    name: str
    times: int  # in one pass
    n: int
    types: Mapping[str, Any]


class Model:
    def __init__(self, path: PathLike, model_type: str | None = None) -> None:
        self.config = config = Config(path, model_type)
        self._schemes: dict[tuple[str, int | None], Scheme | None] = {}
        with self._naming_the_file():
            self.stated_dtype = config.get("torch_dtype") or config.get("dtype")
            self.dtype = dtype_named(self.stated_dtype or "bf16").name
            self.result_dtype = self.dtype if DTYPES[self.dtype].bits >= 16 else "bf16"
            self._layers(Degrees())
            self.unread = config.unread_structure()
            if self.unread and not model_type:
                raise InputError(
                    f"read as {config.architecture.name}, it has keys that change the structure "
                    f"and that are not read: {', '.join(self.unread[:12])}. "
                    "Name its architecture with --model-type, which also ignores such keys"
                )

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.config.path}: {error}") from None

    @cached_property
    def _quantisation(self) -> Quantisation:
        """Read only when needed, so that `dtype` can replace one that cannot be read."""
        return read_quantisation(self.config)

    @property
    def quantisation_file(self) -> Path | None:
        """The file beside the config from which types were taken."""
        return self._quantisation.file if self._schemes else None

    @property
    def has_head(self) -> bool:
        classes = str(self.config.get("architectures")).lower()
        return not any(task in classes for task in _WITHOUT_VOCABULARY_HEAD)

    @property
    def predicts_further_tokens(self) -> bool:
        return any(is_on(self.config.get(key)) for key in _NEXT_TOKEN_KEYS)

    def _vocabulary(self, degrees: Degrees) -> int:
        padded = self.config.number("padded_vocab_size", 0)
        return ceil_div(padded or self.config.number("vocab_size"), degrees.tp)

    def embedding_bytes(self, degrees: Degrees) -> int:
        """The one large weight that no matmul reads, unless the head is tied to it."""
        if self.has_head and is_on(self.config.get("tie_word_embeddings")):
            return 0
        return self._vocabulary(degrees) * self.config.hidden * DTYPES[self.dtype].bits // 8

    def _layers(self, degrees: Degrees) -> list[Layer]:
        config, architecture = self.config, self.config.architecture
        layers = [
            *attention.KINDS[architecture.attention](config, degrees),
            *mlps.KINDS[architecture.mlp](config, degrees),
        ]
        if degrees.ep > 1 and not any(layer.experts for layer in layers):
            raise InputError(f"ep = {degrees.ep}: the model has no experts")
        head = {"lm_head": self._vocabulary(degrees)}
        if self.has_head:
            layers.append(Layer("lm_head", None, head, config.hidden, "n", sensitive=True))
        return layers

    def projections(self, degrees: Degrees, retyping: Retyping) -> list[Projection]:
        with self._naming_the_file():
            return [
                part for layer in self._layers(degrees) for part in self._parts(layer, retyping)
            ]

    def _parts(self, layer: Layer, retyping: Retyping) -> Iterator[Projection]:
        """Modules of one type stay fused, and blocks of the same types are counted together."""
        counts: dict[tuple[tuple[str, ...], Any], int] = {}
        types_of: dict[Scheme | None, Any] = {}
        for block in [None] if layer.blocks is None else layer.blocks:
            fused: dict[Any, list[str]] = {}
            for name in layer.modules:
                scheme = None if retyping.dtype else self._scheme(layer, name, block)
                if scheme not in types_of:
                    types_of[scheme] = tuple(self._types(layer, scheme, retyping).items())
                fused.setdefault(types_of[scheme], []).append(name)
            for types, names in fused.items():
                counts[tuple(names), types] = counts.get((tuple(names), types), 0) + 1
        for (modules, types), times in counts.items():
            label = layer.name
            if len(modules) < len(layer.modules):
                label += "." + "+".join(name.rpartition(".")[2] for name in modules)
            n = sum(layer.modules[name] for name in modules)
            yield Projection(layer, label, times, n, dict(types))

    def _scheme(self, layer: Layer, name: str, block: int | None) -> Scheme | None:
        if (name, block) not in self._schemes:
            try:
                rule = self._quantisation.scheme_of
                module = Module(self.config, name, block, layer.sensitive)
                self._schemes[name, block] = rule(module) if rule else None
            except InputError as error:
                raise InputError(f"{error}; --dtype sets the quantisation aside") from None
        return self._schemes[name, block]

    def _types(self, layer: Layer, scheme: Scheme | None, retyping: Retyping) -> dict[str, Any]:
        result = self.result_dtype
        if retyping.dtype:
            return usual_types(retyping.dtype, result)
        if retyping.quant_dtype:
            is_usual_choice = not layer.sensitive and not self._quantisation.scheme_of
            if scheme or is_usual_choice:
                return usual_types(retyping.quant_dtype, result)
        if scheme is None:
            return {"dtype": layer.dtype or self.dtype}
        types = scheme.fields(result)
        if not types or not _is_a_matmul(types, grouped=layer.experts > 0):
            raise InputError(
                f"{layer.name} has {scheme}, which is not modelled. --quant-dtype times the "
                "quantised layers in another type, and --dtype all layers"
            )
        return types


def usual_types(name: str, result: str) -> dict[str, Any]:
    """A type that a user names. One of 8 bits with no scales of its own is scaled by token, and
    int4 is only a type of weights."""
    dtype = dtype_named(name)
    if dtype.name == "int4":
        scales = {"antiquant": "per_group", "group_size": Matmul.model_fields["group_size"].default}
        return {"a_dtype": result, "b_dtype": "int4", **scales}
    if dtype.bits >= 16:
        return {"dtype": dtype.name}
    descale = {} if dtype.is_mx else {"descale": "per_token"}
    return {"dtype": dtype.name, **descale, "c_dtype": result}


def _is_a_matmul(types: Mapping[str, Any], grouped: bool) -> bool:
    """A scheme is modelled exactly when a problem can have its fields."""
    try:
        Matmul(m=1, n=1024, k=1024, groups="1" if grouped else None, **types)
    except InputError:
        return False
    return True
