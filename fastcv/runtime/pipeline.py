"""Numba's compiler, less the work that kernels do not need.

Numba optimises a called function and makes machine code of it, and does both again in each caller,
and in each caller's caller. Here it stops at LLVM IR, and only the kernel at the top goes further.

No other file uses Numba's compiler directly. If Numba renames a pass or a method that is named
here, compiling is merely slower. Any other change there is an error on compiling.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils, compiler, ir
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.errors import TypingError
from numba.core.registry import cpu_target
from numba.core.untyped_passes import IRProcessing
from numba.extending import intrinsic, lower_builtin, type_callable

# They serve array expressions, comprehensions and ``inspect_types``, and take a tenth of the time.
_UNUSED_PASSES = ("nopython_rewrites", "inline_closure_likes", "annotate_types")


def _extreme(beats: Callable[[Any, Any], Any]) -> Any:
    """Python's ``min`` or ``max`` of numbers: the first that no later one beats."""

    def typing(context: Any, *kinds: Any) -> Any:
        common = context.unify_types(*map(types.unliteral, kinds))
        if len(kinds) < 2 or not isinstance(common, types.Number):
            return None

        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            compare = context.get_function(beats, types.boolean(common, common))
            best, *others = cgutils.unpack_tuple(builder, packed[0])
            for value in others:
                best = builder.select(compare(builder, (value, best)), value, best)
            return best

        return common(types.StarArgUniTuple(common, len(kinds))), generate

    return intrinsic(typing)


_EXTREMES = {min: _extreme(operator.lt), max: _extreme(operator.gt)}


@register_pass(mutates_CFG=False, analysis_only=False)
class _InlineExtremes(FunctionPass):  # type: ignore[misc]
    """Numba compiles ``min`` and ``max`` as functions of their own, for each mix of types."""

    _name = "fastcv_inline_extremes"

    def __init__(self) -> None:  # Abstract in the base class.
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for name in (line.value for line in block.find_insts(ir.Assign)):
                if isinstance(name, ir.Global) and (name.value is min or name.value is max):
                    name.value = _EXTREMES[name.value]
        return True


class Pipeline(compiler.CompilerBase):  # type: ignore[misc]
    """The passes that bare loops need."""

    def define_pipelines(self) -> list[Any]:
        manager = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        manager.passes = [
            (step, purpose) for step, purpose in manager.passes if step.name() not in _UNUSED_PASSES
        ]
        manager.add_pass_after(_InlineExtremes, IRProcessing)
        manager.finalize()
        return [manager]


class _Unfinished(JITCodeLibrary):  # type: ignore[misc]
    """Code that is only ever linked into other code."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def link_into_callers(
    function: Callable[..., Any], options: dict[str, Any], allocates: bool
) -> None:
    """Let compiled code call ``function``, which is translated once per set of argument types.

    Unless it ``allocates``, it borrows its arrays and counts no references.
    """
    vars(function)["options"] = options, allocates  # For the fingerprint, which sees no decorators.

    @functools.cache
    def translated(kinds: tuple[Any, ...]) -> Any:
        flags = cpu_target.options.parse_as_flags(compiler.Flags(), {**options, "nopython": True})
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.nrt = allocates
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
        returns_arrays = context.data_model_manager[signature.return_type].contains_nrt_meminfo()
        if returns_arrays and not (allocates and context.enable_nrt):
            raise TypingError(
                f"{function.__name__} returns an array, so it and any @inner function that calls "
                "it must be marked @inner_allocating."
            )
        context.add_linking_libs([callee.library])
        return context.call_internal(builder, callee.fndesc, signature, values)

    type_callable(function)(lambda _: signature_for)
    lower_builtin(function, types.VarArg(types.Any))(generate)
