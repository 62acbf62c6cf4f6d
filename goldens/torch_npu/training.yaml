# yaml-language-server: $schema=../../schemas/definition.schema.json
define: >-
  torch_npu.npu_cross_entropy_loss(input, target, weight=None, reduction='mean', ignore_index=-100, label_smoothing=0.0,
  lse_square_scale_for_zloss=0.0, return_zloss=False)
source: op_plugin_functions.yaml; cross_entropy_loss.h
covers: lse_square_scale_for_zloss == 0 and not return_zloss
sentinels: {target: ignore_index}
golden:
  log_prob: log_softmax(input, -1)
  loss: >-
    cross_entropy(input, target, weight, ignore_index=ignore_index, reduction=reduction,
    label_smoothing=label_smoothing).view(-1)
outputs:
  loss:
  log_prob:
  z_loss: ignore
  z_lse: ignore
---
define: >-
  torch_npu.npu_apply_adam_w(beta1_power, beta2_power, lr, weight_decay, beta1, beta2, epsilon, grad, max_grad_norm,
  amsgrad, maximize, *, out)
description: >-
  One step of AdamW on out=(weights, first moment, second moment). The powers are those of the step before. Each number
  first becomes a tensor of the gradient's dtype, so in bf16 a beta of 0.999 is 1
source: ApplyAdamWKernelNpuOpApi.cpp, ApplyAdamWKernelNpu.cpp; Ascend 950's apply_adam_w_dag.h. A2's kernel is not published
covers: not amsgrad
golden:
  kind: dtype_of(grad)
  betas: tensor([round_to(float(one), kind) for one in (beta1, beta2)])
  powers: tensor([round_to(float(one), kind) for one in (beta1_power, beta2_power)])
  rate: round_to(float(lr), kind)
  correction: 1 - powers * betas
  slope: -grad if maximize else grad
  m_out: betas[0] * out[1] + (1 - betas[0]) * slope
  v_out: betas[1] * out[2] + (1 - betas[1]) * slope.square()
  change: m_out / correction[0] / (sqrt(v_out / correction[1]) + round_to(float(epsilon), kind))
  var_out: out[0] * (1 - rate * round_to(float(weight_decay), kind)) - rate * change
outputs: [var_out, m_out, v_out]
mutates: {out: "[var_out, m_out, v_out]"}
