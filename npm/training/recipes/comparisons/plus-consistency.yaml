extends: plus-temporal
description: Ablation. Then the consistency term.
consistency_weight: 0.1
