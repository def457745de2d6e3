"""Launch options."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from triton import knobs

# Triton refuses a launch keyword that isn't an attribute of the options. These are the ones that Triton and the
# vendor's fork know, and that make no difference here.
_IGNORED = """
    num_warps num_stages num_ctas warp_size maxnreg cluster_dims launch_cooperative_grid launch_pdl
    extern_libs ir_override instrumentation_mode fpsan_homomorphic_casts
    llvm_version kernel_name num_buffers_warp_spec num_consumer_groups reg_dec_producer reg_inc_consumer
    auto_blockify_size compile_on_910_95 optimize_dynamic_offset enable_mask_fallback_conversion
    enable_warp_specialization enable_nd2nz_on_vector enable_persistent optimize_epilogue allow_fp8e4nv
    auto_tile_and_bind_subblock vf_merge_level bisheng_options enable_ubuf_saving enable_auto_bind_sub_block
    disable_tightly_coupled_buffer_reuse enable_select_analysis enable_hivm_auto_cv_balance sync_solver unit_flag
    enable_cce_vf_auto_sync enable_cce_vf_remove_membar enable_drop_unit_dims enable_flatten enable_auto_vectorize_v2
    auto_vectorize_v2_max_fused_ops_num prevec_max_fused_ops_num inject_barrier_all inject_block_all
    disable_size_align_for_cast limit_auto_multi_buffer_only_for_local_buffer limit_auto_multi_buffer_of_local_buffer
    set_workspace_multibuffer tile_mix_vector_loop tile_mix_cube_loop disable_auto_inject_block_sync enable_mixed_cv
    enable_vf_fusion add_auto_scheduling hfusion_enable_multiple_consumer_fusion parallel_mode force_simt_only
    force_simt_template enable_sync_block_lock shared_mem_dynamic_size enable_bishengir_simt_optimization
    compile_mode mix_mode simt_stack_limit use_bytecode enable_simt_reorder_instruction
    deprecated_fp8_dtypes enable_graph_optimize multibuffer_mode limit_auto_multi_buffer_buffer
    enable_dynamic_cv_pipeline buf_slot_num_of_veccore buf_slot_num_of_crosscore buf_slot_num_of_gm intra_cache_num
    inter_cache_num load_cache_num plan_memory_strategy enable_preload vf_fusion_mode enable_vf_stack_limit
    enable_hivm_batch_matmul enable_cube_block_merge simt_optimization_mode superblock_factor code_motion
    enable_auto_blockify enable_buffer_insert_optimization enable_cross_if_fusion enable_linearize enable_ub_refine_opt
    graph_optimize_emit_remarks graph_optimize_max_rewrites_per_function graph_optimize_rule_mask
    graph_optimize_ub_capacity_bytes grid_num_tiles has_auto_blockify_blacklist_op ops_reorder storage_align
"""
_FIXED = """
    supported_fp8_dtypes default_dot_input_precision allowed_dot_input_precisions max_num_imprecise_acc_default
"""
"""The vendor's take these too, but they describe the chip."""
OPTION_NAMES = frozenset(
    f"{_IGNORED} {_FIXED} debug sanitize_overflow multibuffer enable_fp_fusion disable_fma".split()
)


class Options:
    # What Triton's front end asks of a backend.
    supported_fp8_dtypes = ("fp8e5", "fp8e4nv")
    deprecated_fp8_dot_operand_dtypes = ()
    default_dot_input_precision = "ieee"
    allowed_dot_input_precisions = ("ieee", "hf32", "tf32", "tf32x3")
    max_num_imprecise_acc_default = 0
    backend_name = "npu"

    def __init__(self, arch: str, multibuffers_by_default: bool, given: Mapping[str, Any]) -> None:
        self.__dict__.update({name: given.get(name) for name in _IGNORED.split()})
        self.__dict__.update({name: getattr(self, name) for name in _FIXED.split()})
        self.arch = arch
        self.debug = bool(given.get("debug"))
        self.sanitize_overflow = self.debug and bool(given.get("sanitize_overflow"))
        self.multibuffer = multibuffers_by_default if given.get("multibuffer") is None else bool(given["multibuffer"])
        # Triton parses the options a second time, from these attributes, and takes each as a launch keyword.
        self._pipelines_cube = self.multibuffer or given.get("_pipelines_cube", given.get("multibuffer") is None)
        self.enable_fp_fusion, self.disable_fma = given.get("enable_fp_fusion"), bool(given.get("disable_fma"))
        if self.enable_fp_fusion is None:
            self.enable_fp_fusion = knobs.language.default_fp_fusion

    @property
    def pipelines_cube(self) -> bool:
        return bool(self._pipelines_cube)

    @property
    def contracts(self) -> bool:
        is_forbidden = self.disable_fma or getattr(knobs.language, "force_disable_fp_fusion", False)
        return bool(self.enable_fp_fusion) and not is_forbidden

    def hash(self) -> str:
        checks = f"debug={self.debug} overflow={self.sanitize_overflow}"
        return (
            f"{self.arch} {checks} multibuffer={self.multibuffer} cube={self.pipelines_cube} contracts={self.contracts}"
        )
