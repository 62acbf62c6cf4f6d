# yaml-language-server: $schema=../../schemas/definition.schema.json
define: >-
  torch_npu.npu_cross_entropy_loss(input, target, weight=None, reduction='mean', ignore_index=-100, label_smoothing=0.0,
  lse_square_scale_for_zloss=0.0, return_zloss=False)
covers: lse_square_scale_for_zloss == 0 and not return_zloss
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
description: One step of AdamW on out=(weights, first moment, second moment). The powers are those of the step before
covers: not amsgrad
golden:
  slope: -grad if maximize else grad
  m_out: beta1 * out[1] + (1 - beta1) * slope
  v_out: beta2 * out[2] + (1 - beta2) * slope.square()
  change: m_out / (1 - beta1_power * beta1) / (sqrt(v_out / (1 - beta2_power * beta2)) + epsilon)
  var_out: out[0] * (1 - lr * weight_decay) - lr * change
outputs: [var_out, m_out, v_out]
mutates: {out: "[var_out, m_out, v_out]"}
