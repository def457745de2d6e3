"""`triton.autotune` as the vendor's fork has it: with no configurations given, it makes its own.

The class, its attributes and its methods have the vendor's names, because test suites read and replace them.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

from triton import knobs

from tilewright import settings
from tilewright.forking import holds_off_forks, new_lock
from tilewright.perf.session import Profile
from tilewright.targets import Target
from tilewright.triton_backend.arguments import as_triton_takes_it
from tilewright.triton_backend.tuning import timing, trials
from tilewright.triton_backend.tuning.configuring import ConfigMaker

_OLDER_HINTS = {
    "split_params": "split_params",
    "tiling_params": "tiling_params",
    "low_dims": "low_dim_axes",
    "persistent_reduction": "persistent_reduction",
    "dual_reduction": "dual_reduction",
}
"""What earlier releases took as keywords of `autotune`."""
_QUANTILES = (0.5, 0.2, 0.8)
_spelled = lru_cache(typed=True)(str)
"""NumPy takes microseconds to spell a type."""


class AutoTilingTuner(ConfigMaker):
    def __init__(
        self, *given: Any, do_bench: Callable[..., Any] | None = None, auto_profile_dir: str | None = None, **named: Any
    ) -> None:
        super().__init__(*given, do_bench=do_bench or timing.do_bench, **named)
        self.user_defined_do_bench, self.auto_profile_dir = do_bench is not None, auto_profile_dir
        self._tuned_for: Target | None = None
        self._choosing = new_lock()
        self._positions = {name: at for at, name in enumerate(self.arg_names)}
        if not self.user_defined_pre_hook:
            self.pre_hook: Callable[..., None] = _taking_arrays(self.pre_hook)
        if not self.user_defined_post_hook:
            self.post_hook: Callable[..., None] = _taking_arrays(self.post_hook)

    def run(self, *args: Any, **kwargs: Any) -> Any:
        key, target = self._key_of(args, kwargs), settings.current().target
        if target is not self._tuned_for or (config := self.cache.get(key)) is None:
            config = self._choose(key, target, args, kwargs)
        self.best_config = config
        current = config.all_kwargs()
        current.update(kwargs)
        if config.pre_hook:
            with self._choosing:
                config.pre_hook(dict(zip(self.arg_names, args, strict=False)) | current)
        return self.fn.run(*args, **current)

    def _key_of(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[object, ...]:
        """The values that `key` names, then the types of the tensors."""
        key, positions = [], self._positions
        for name in self.keys.values():
            if name in positions and (name in kwargs or positions[name] < len(args)):
                key.append(kwargs[name] if name in kwargs else args[positions[name]])
        for value in args:
            if (dtype := getattr(value, "dtype", None)) is not None:
                key.append(_spelled(dtype))
        for name in kwargs:
            if name in positions and (dtype := getattr(kwargs[name], "dtype", None)) is not None:
                key.append(_spelled(dtype))
        return tuple(key)

    def _choose(self, key: tuple[object, ...], target: Target, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        # Ranks share the tuner, and with it `nargs`.
        with self._choosing:
            if self._tuned_for not in (None, target):
                self.cache.clear()
            self._tuned_for = target
            if (config := self.cache.get(key)) is None:
                self.nargs: Any = dict(zip(self.arg_names, args, strict=False))
                config = self.cache[key] = self._tune(key, args, kwargs)
                self.nargs = None
            return config

    def warmup(self, *args: Any, **kwargs: Any) -> Any:
        with self._choosing:
            self._make_configs(dict(zip(self.arg_names, args, strict=False)) | kwargs)
            return super().warmup(*args, **kwargs)

    @holds_off_forks
    def _tune(self, key: tuple[object, ...], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        name = self.base_fn.__name__
        self._make_configs(self.nargs | kwargs)
        configs = self.prune_configs(kwargs) if len(self.configs) > 1 else self.configs
        calls = {config: self._make_kernel_call(*args, config=config, **kwargs) for config in configs}
        if len(calls) == 1:
            return configs[0]
        if knobs.runtime.interpret and not self.user_defined_do_bench:
            settings.hint(f"{name} is not tuned, as only a compiled kernel's time can be predicted")
            return configs[0]
        started, progress = time.time(), trials.Progress(name)
        with settings.muted():
            # So that what is compiled now is the variant that the trials run.
            with Profile(timing_only=self._discards_results).opened():
                finalists, losers = trials.finalists(calls, progress)
            if any(getattr(kernel, "_communicates", False) for kernel in finalists.values()):
                settings.hint(f"{name} is not tuned, as its trials would send signals and wait")
                return next(iter(finalists))
            # A kernel that marks its work as done, but skips it, would leave nothing for the real launch to do.
            is_harmless = self._discards_results and not any(x._stores_when_only_timed() for x in finalists.values())
            with timing.skipping_arithmetic(is_harmless):
                predicting = progress.through(finalists, "predicting")
                self.configs_timings = self._batch_bench(*args, configs=predicting, **kwargs)
                best = trials.ranked(self.configs_timings)[0]
                if self.auto_profile_dir:
                    timing.do_bench_npu(partial(calls[best], False), prof_dir=self.auto_profile_dir, keep_res=True)
        self.bench_time = time.time() - started
        self.pre_hook(self.nargs | best.all_kwargs() | kwargs, reset_only=True)
        if knobs.autotuning.print:
            predicted = f"the time predicted for {settings.current().target.name}"
            print(
                f"Triton autotuning for function {name} with key {key} finished after {self.bench_time:.2f}s; "
                f"best config selected: {best};\n"
                f"ranked by {'its own do_bench' if self.user_defined_do_bench else predicted}:\n"
                f"{trials.table(self.configs_timings, losers)}"
            )
        return best

    @property
    def _discards_results(self) -> bool:
        """The user's benchmark or hook may read what a trial has written."""
        return not self.user_defined_do_bench and not self.user_defined_post_hook

    def _make_kernel_call(self, *args: Any, config: Any, **meta: Any) -> Callable[..., Any]:
        if conflicts := meta.keys() & config.kwargs.keys():
            raise ValueError(
                f"Conflicting meta-parameters: {', '.join(conflicts)}. "
                "Make sure that you don't re-define auto-tuned symbols."
            )
        current = config.all_kwargs() | meta
        named = self.nargs | current

        def call(warmup: bool) -> Any:
            if config.pre_hook:
                config.pre_hook(named)
            if warmup:
                return self.fn.run(*args, **current | {"warmup": True})
            self.pre_hook(named)
            try:
                self.fn.run(*args, **current)
            except BaseException as failure:
                self.post_hook(named, exception=failure)
                raise
            return self.post_hook(named, exception=None)

        return call

    def _batch_bench(self, *args: Any, configs: Iterable[Any], **kwargs: Any) -> dict[Any, Any]:
        def call_of(config: Any) -> Callable[[], object]:
            return partial(self._make_kernel_call(*args, config=config, **kwargs), warmup=False)

        if os.environ.get("TRITON_BENCH_METHOD") == "npu" and not self.user_defined_do_bench:
            configs = list(configs)
            if len(configs) > 1:
                return dict(zip(configs, timing.do_bench_npu(list(map(call_of, configs))), strict=True))
        return {config: self.do_bench(call_of(config), quantiles=_QUANTILES) for config in configs}


def _taking_arrays(hook: Callable[..., None]) -> Callable[..., None]:
    """Triton's hooks for `reset_to_zero` and `restore_value` call a torch tensor's methods."""
    return lambda named, **why: hook({name: as_triton_takes_it(value) for name, value in named.items()}, **why)


def autotune(
    configs: Sequence[Any],
    key: Collection[str] | Mapping[str, str],
    prune_configs_by: Mapping[str, Any] | None = None,
    reset_to_zero: Sequence[str] | None = None,
    restore_value: Sequence[str] | None = None,
    pre_hook: Callable[..., None] | None = None,
    post_hook: Callable[..., None] | None = None,
    warmup: int | None = None,
    rep: int | None = None,
    use_cuda_graph: bool = False,
    do_bench: Callable[..., Any] | None = None,
    cache_results: bool = False,
    *,
    auto_prof_dir: str | None = None,
    hints: Mapping[str, Any] | None = None,
    **older: Any,
) -> Callable[[Any], AutoTilingTuner]:
    """Triton's decorator, with the vendor's `hints`. The arguments about how a card is timed have no effect."""
    if unknown := older.keys() - _OLDER_HINTS.keys():
        raise TypeError(f"autotune() got an unexpected keyword argument {min(unknown)!r}")
    hints = {**{_OLDER_HINTS[name]: hint for name, hint in older.items()}, **(hints or {})}
    tritons = (configs, key, reset_to_zero, restore_value, pre_hook, post_hook, prune_configs_by)
    named: dict[str, Any] = {"do_bench": do_bench, "auto_profile_dir": auto_prof_dir, "hints": hints}
    return lambda fn: AutoTilingTuner(fn, fn.arg_names, *tritons, **named)
