"""Numba's compiler, less the work that kernels do not need.

Numba optimises a called function and makes machine code of it, and does both again in each caller,
and in each caller's caller. Here it stops at LLVM IR, and only the kernel at the top goes further.

No other file uses Numba's compiler directly. If Numba renames a pass or a method that is named
here, compiling is merely slower. Any other change there is an error on compiling.
"""

import functools
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, type_callable

# They serve array expressions, comprehensions and ``inspect_types``, and take a tenth of the time.
_UNUSED_PASSES = ("nopython_rewrites", "inline_closure_likes", "annotate_types")


class Pipeline(compiler.CompilerBase):  # type: ignore[misc]
    """The passes that bare loops need."""

    def define_pipelines(self) -> list[Any]:
        manager = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        manager.passes = [
            (step, purpose) for step, purpose in manager.passes if step.name() not in _UNUSED_PASSES
        ]
        manager.finalize()
        return [manager]


class _Unfinished(JITCodeLibrary):  # type: ignore[misc]
    """Code that is only ever linked into other code."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def link_into_callers(function: Callable[..., Any], options: dict[str, Any]) -> None:
    """Let compiled code call ``function``, which is translated once per set of argument types."""

    @functools.cache
    def translated(kinds: tuple[Any, ...]) -> Any:
        flags = cpu_target.options.parse_as_flags(compiler.Flags(), {**options, "nopython": True})
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        typing, target = cpu_target.typing_context, cpu_target.target_context
        library = _Unfinished(target.codegen(), function.__name__)
        return compiler.compile_extra(
            typing, target, function, kinds, None, flags, {}, library, Pipeline
        )

    @functools.wraps(function)
    def signature_for(*kinds: Any) -> Any:
        return translated(tuple(map(types.unliteral, kinds))).signature

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        callee = translated(signature.args)
        context.add_linking_libs([callee.library])
        return context.call_internal(builder, callee.fndesc, signature, values)

    type_callable(function)(lambda _: signature_for)
    lower_builtin(function, types.VarArg(types.Any))(generate)
