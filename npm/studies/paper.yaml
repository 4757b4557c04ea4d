format_version: 2
title: The paper's tables at full size
layout: paper
shares: stage2
recipes:
  - paper  # NPM with paired StegoGAN. The others take from it the stage that they do not compare.
  # Table 1
  - {recipe: phydnet, full_size: true}
  - {recipe: predrnn-v2, full_size: true}
  - {recipe: simvp, full_size: true}
  - {recipe: simvp-v2, full_size: true}
  - {recipe: tau, full_size: true}
  - {recipe: swinlstm, full_size: true}
  # Table 3
  - {recipe: pix2pix, full_size: true, shares: stage1}
  - {recipe: stegogan, full_size: true, shares: stage1}
  - {recipe: bbdm, full_size: true, shares: stage1, changes: {model: {stage2: {draws: 2}}}}  # 200 steps each
  # Table 4, between simvp and paper
  - {recipe: plus-lka, full_size: true}
  - {recipe: plus-temporal, full_size: true}
  - {recipe: plus-consistency, full_size: true}
  - {recipe: plus-day, full_size: true}
  - {recipe: plus-hour, full_size: true}
  # Figure 4. The paper gives no sizes for it, and our defaults are small.
  - recipe: prediff
    full_size: true
    changes:
      model: {past_rain: {width: 128}}
      sampling: {crop: 256, batch: 8}
      schedule: {warmup: 50}
      stage2_sampling: {batch: 8, wet_preference: 0.6}
rivals: []  # one on a coarser grid would have every run scored on that
