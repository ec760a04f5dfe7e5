# The architectures, by model_type. `benchmarks/architectures.py` checks them against transformers.
#
#   attention  a kind in attention.py [default: grouped_query]
#   mlp        a kind in mlps.py [default: gated]
#   also       other model_types with this structure and these defaults
#   like       an entry above that this one differs from
#   defaults   what transformers gives an absent key, under the names of config.py's SPELLINGS.
#              `sizes` are the layers, hidden_size, the heads and vocab_size.
#   requires   keys that must be there, for a model that transformers lacks
#   modules    the checkpoint's word for each part of a module's name, where it is not Llama's
#   prefix     where a multimodal checkpoint keeps its text model [default: language_model.model]
#   by_modality  a list gives a value for text, then one for images

# A config with no model_type: its keys alone decide.
generic: {attention: latent_or_grouped_query, mlp: experts_or_gated}

gpt2:
  mlp: ungated
  defaults: {sizes: [12, 768, 12, 50257], tie_word_embeddings: true}
  modules: {layers: h, self_attn: attn, q_proj: c_attn, k_proj: c_attn, v_proj: c_attn, o_proj: c_proj, up_proj: c_fc, down_proj: c_proj}

# Llama
llama:
  defaults: {sizes: [32, 4096, 32, 32000], intermediate_size: 11008}
llama4_text:
  also: [llama4]
  mlp: llama4_experts
  defaults: {sizes: [48, 5120, 40, 202048], num_key_value_heads: 8, head_dim: 128, intermediate_size: 8192, intermediate_size_mlp: 16384, num_experts: 16, num_experts_per_tok: 1}
  modules: {mlp: feed_forward, gate: router, shared_experts: shared_expert}

# Mistral
mistral:
  also: [ministral]
  defaults: {sizes: [32, 4096, 32, 32000], num_key_value_heads: 8, intermediate_size: 14336}
ministral3:
  like: mistral
  defaults: {sizes: [34, 4096, 32, 131072], head_dim: 128}
mixtral:
  like: mistral
  mlp: experts
  defaults: {num_experts: 8, num_experts_per_tok: 2}
  modules: {mlp: block_sparse_moe, gate_proj: w1, down_proj: w2, up_proj: w3}
mistral4:
  attention: latent
  mlp: experts
  defaults: {sizes: [36, 4096, 32, 131072], intermediate_size: 12288, q_lora_rank: 1024, kv_lora_rank: 256, qk_nope_head_dim: 64, qk_rope_head_dim: 64, v_head_dim: 128,
    num_experts: 128, num_experts_per_tok: 4, moe_intermediate_size: 2048, n_shared_experts: 1}
mistral_large4_text:
  also: [mistral_large4]
  attention: shared_latent
  mlp: experts
  defaults: {sizes: [72, 6144, 64, 204800], intermediate_size: 24576, kv_lora_rank: 512, qk_nope_head_dim: 64, qk_rope_head_dim: 64, v_head_dim: 128, no_rope_layer_interval: 4,
    index_n_heads: 32, index_head_dim: 128, first_k_dense_replace: 1, num_experts: 128, num_experts_per_tok: 4, moe_intermediate_size: 6144, n_shared_experts: 1}

# Qwen
qwen2:
  defaults: {sizes: [32, 4096, 32, 151936], num_key_value_heads: 32, intermediate_size: 22016}
qwen2_vl_text:
  also: [qwen2_vl, qwen2_5_vl, qwen2_5_vl_text]
  defaults: {sizes: [80, 8192, 64, 152064], num_key_value_heads: 8, intermediate_size: 29568}
  prefix: model
qwen2_moe:
  mlp: experts_with_shared_gate
  defaults: {sizes: [24, 2048, 16, 151936], num_key_value_heads: 16, intermediate_size: 5632,
    num_experts: 60, num_experts_per_tok: 4, moe_intermediate_size: 1408, shared_expert_intermediate_size: 5632}
  modules: {shared_experts: shared_expert}
qwen3:
  also: [qwen3_vl, qwen3_vl_text]
  like: qwen2
  defaults: {head_dim: 128}
  prefix: model.language_model
qwen3_moe:
  mlp: experts
  defaults: {sizes: [24, 2048, 32, 151936], num_key_value_heads: 4, intermediate_size: 6144, num_experts: 128, num_experts_per_tok: 8, moe_intermediate_size: 768}
qwen3_vl_moe_text:
  also: [qwen3_vl_moe]
  mlp: experts
  defaults: {sizes: [24, 2048, 16, 151936], num_key_value_heads: 16, intermediate_size: 5632, num_experts: 60, num_experts_per_tok: 4, moe_intermediate_size: 1408}
  prefix: model.language_model
qwen3_5_text:
  also: [qwen3_5]
  attention: gated_delta
  defaults: {sizes: [32, 4096, 16, 248320], num_key_value_heads: 4, head_dim: 256, attn_output_gate: true, intermediate_size: 12288, full_attention_interval: 4,
    linear_num_key_heads: 16, linear_num_value_heads: 32, linear_key_head_dim: 128, linear_value_head_dim: 128}
  prefix: model.language_model
qwen3_5_moe_text:
  also: [qwen3_5_moe]
  like: qwen3_5_text
  mlp: experts_with_shared_gate
  defaults: {sizes: [40, 2048, 16, 248320], num_key_value_heads: 2, num_experts: 256, num_experts_per_tok: 8, moe_intermediate_size: 512, shared_expert_intermediate_size: 512}
  modules: {shared_experts: shared_expert}
qwen3_next:
  like: qwen3_5_moe_text
  defaults: {sizes: [48, 2048, 16, 151936], intermediate_size: 5632, num_experts: 512, num_experts_per_tok: 10}
  modules: {in_proj_qkv: in_proj_qkvz, in_proj_z: in_proj_qkvz, in_proj_b: in_proj_ba, in_proj_a: in_proj_ba}

# DeepSeek and Kimi
deepseek_v2:
  attention: latent
  mlp: experts
  defaults: {sizes: [32, 4096, 32, 102400], intermediate_size: 11008, q_lora_rank: 1536, kv_lora_rank: 512, qk_nope_head_dim: 128, qk_rope_head_dim: 64, v_head_dim: 128,
    num_experts: 64, moe_intermediate_size: 1407, n_shared_experts: 2}
deepseek_v3:
  also: [kimi_k2, kimi_k25]
  like: deepseek_v2
  defaults: {sizes: [61, 7168, 128, 129280], intermediate_size: 18432, first_k_dense_replace: 3, num_experts: 256, num_experts_per_tok: 8, moe_intermediate_size: 2048, n_shared_experts: 1}
deepseek_v32:
  like: deepseek_v3
  attention: indexed_latent
  defaults: {index_n_heads: 64, index_head_dim: 128}
deepseek_v4:
  also: [deepseek_ref]
  attention: compressed
  mlp: experts
  defaults: {sizes: [43, 4096, 64, 129280], head_dim: 512, q_lora_rank: 1024, o_lora_rank: 1024, o_groups: 8, index_n_heads: 64, index_head_dim: 128, hc_mult: 4,
    num_experts: 256, num_experts_per_tok: 6, moe_intermediate_size: 2048, n_shared_experts: 1}
  modules: {self_attn: attn, q_a_proj: wq_a, q_b_proj: wq_b, kv_proj: wkv, o_a_proj: wo_a, o_b_proj: wo_b, mlp: ffn, gate_proj: w1, down_proj: w2, up_proj: w3, lm_head: head}

# GLM
glm4:
  also: [glm]
  defaults: {sizes: [40, 4096, 32, 151552], num_key_value_heads: 2, head_dim: 128, intermediate_size: 13696}
  modules: {gate_proj: gate_up_proj, up_proj: gate_up_proj}
glm4v_text:
  also: [glm4v, glm46v]
  like: glm4
  defaults: {head_dim: null}
  prefix: model.language_model
chatglm:
  requires: [multi_query_attention]
  modules: {self_attn: self_attention, q_proj: query_key_value, k_proj: query_key_value, v_proj: query_key_value, o_proj: dense,
    gate_proj: dense_h_to_4h, up_proj: dense_h_to_4h, down_proj: dense_4h_to_h, lm_head: output_layer}
glm4_moe:
  mlp: experts
  defaults: {sizes: [46, 4096, 96, 151552], num_key_value_heads: 8, intermediate_size: 10944, first_k_dense_replace: 1,
    num_experts: 128, num_experts_per_tok: 8, moe_intermediate_size: 1408, n_shared_experts: 1}
glm4v_moe_text:
  also: [glm4v_moe]
  like: glm4_moe
  defaults: {sizes: [46, 4096, 96, 151424]}
  prefix: model.language_model
glm4_moe_lite:
  attention: latent
  mlp: experts
  defaults: {sizes: [47, 2048, 20, 154880], intermediate_size: 10240, q_lora_rank: 768, kv_lora_rank: 512, qk_nope_head_dim: 192, qk_rope_head_dim: 64, v_head_dim: 256,
    first_k_dense_replace: 1, num_experts: 64, num_experts_per_tok: 4, moe_intermediate_size: 1536, n_shared_experts: 1}
glm_moe_dsa:
  like: deepseek_v32
  defaults: {sizes: [78, 6144, 64, 154880], intermediate_size: 12288, q_lora_rank: 2048, qk_nope_head_dim: 192, v_head_dim: 256, index_n_heads: 32}
glm5_next_text:
  also: [glm5_next]
  like: glm_moe_dsa
  attention: channel_gated_delta
  defaults: {sizes: [45, 4096, 64, 154880], q_lora_rank: 1536, qk_nope_head_dim: 256, qk_rope_head_dim: 0, num_experts: 288,
    full_attention_interval: 4, linear_num_heads: 64, linear_head_dim: 128, hc_mult: 4}
  prefix: model.language_model

minimax_m2:
  like: mixtral
  defaults: {sizes: [62, 3072, 48, 200064], head_dim: 128, intermediate_size: 1536, num_experts: 256, num_experts_per_tok: 8}

gpt_oss:
  mlp: experts
  defaults: {sizes: [36, 2880, 64, 201088], num_key_value_heads: 8, head_dim: 64, intermediate_size: 2880, num_experts: 128, num_experts_per_tok: 4}
  modules: {gate: router}

# ERNIE
ernie4_5:
  defaults: {sizes: [18, 1024, 16, 103424], num_key_value_heads: 2, head_dim: 128, intermediate_size: 3072, tie_word_embeddings: true}
ernie4_5_moe:
  mlp: experts
  defaults: {sizes: [28, 2560, 20, 103424], num_key_value_heads: 4, intermediate_size: 12288, tie_word_embeddings: true, first_k_dense_replace: 1,
    num_experts: 64, num_experts_per_tok: 6, moe_intermediate_size: 1536, n_shared_experts: 2}
ernie4_5_vl_moe_text:
  also: [ernie4_5_vl_moe, ernie4_5_moe_vl]
  like: ernie4_5_moe
  by_modality: [num_experts, moe_intermediate_size, first_k_dense_replace, moe_layer_end_index]

# Pangu, after vLLM's openpangu.py and vllm-ascend's pangu_moe.py
PanguEmbedded: {}
PanguProMoE:
  also: [PanguProMoEV2]
  mlp: experts
  requires: [num_experts]
  modules: {shared_experts: shared_expert}
pangu_ultra_moe:
  attention: latent
  mlp: experts
  requires: [num_experts, first_k_dense_replace, n_shared_experts, q_lora_rank]
