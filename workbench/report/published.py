"""The figures that Park, Kim, Seo, Jeon and Choi publish in arXiv:2412.11480. None of them is ours.

Each table is by recipe, in the paper's order: the paper's name for the row, then its figures.
"""

CITATION = "Park and others, *Data-driven Precipitation Nowcasting Using Satellite Imagery*, arXiv:2412.11480"

Table = dict[str, tuple[str, tuple[float, ...]]]

# fmt: off
TABLE_1: Table = {  # CSI at +1 to +6 h: for 1 mm/h, for 4 and for 8
    "phydnet": ("PhyDNet", (
        0.37, 0.32, 0.28, 0.25, 0.22, 0.18, 0.23, 0.19, 0.16, 0.13, 0.09, 0.07, 0.08, 0.05, 0.03, 0.01, 0.00, 0.00)),
    "predrnn-v2": ("PredRNNV2", (
        0.38, 0.31, 0.27, 0.23, 0.20, 0.16, 0.22, 0.18, 0.15, 0.11, 0.08, 0.06, 0.06, 0.04, 0.01, 0.00, 0.00, 0.00)),
    "simvp": ("SimVP", (
        0.36, 0.30, 0.26, 0.22, 0.19, 0.14, 0.21, 0.17, 0.14, 0.10, 0.07, 0.04, 0.05, 0.02, 0.00, 0.00, 0.00, 0.00)),
    "simvp-v2": ("SimVP-V2", (
        0.35, 0.29, 0.24, 0.20, 0.17, 0.13, 0.20, 0.15, 0.12, 0.09, 0.05, 0.03, 0.04, 0.01, 0.00, 0.00, 0.00, 0.00)),
    "tau": ("TAU", (
        0.36, 0.30, 0.25, 0.22, 0.18, 0.14, 0.22, 0.18, 0.14, 0.11, 0.08, 0.05, 0.06, 0.03, 0.01, 0.00, 0.00, 0.00)),
    "swinlstm": ("SwinLSTM", (
        0.37, 0.31, 0.27, 0.23, 0.19, 0.15, 0.23, 0.19, 0.15, 0.12, 0.08, 0.06, 0.07, 0.04, 0.02, 0.00, 0.00, 0.00)),
    "paper": ("NPM", (
        0.49, 0.40, 0.35, 0.32, 0.20, 0.17, 0.25, 0.21, 0.17, 0.12, 0.09, 0.08, 0.09, 0.07, 0.05, 0.04, 0.03, 0.02)),
}
# fmt: on
TABLE_3: Table = {  # sampling steps, then CSI for 1, 4 and 8 mm/h
    "pix2pix": ("Pix2Pix", (1, 0.55, 0.36, 0.38)),
    "stegogan": ("StegoGAN", (1, 0.54, 0.31, 0.29)),
    "bbdm": ("BBDM", (200, 0.66, 0.49, 0.43)),
    "paper": ("StegoGAN (Paired)", (1, 0.66, 0.41, 0.51)),
}
# CSI. The paper heads these 1, 2 and 4 mm, but the first and last rows are the means of Table 1 for 1, 4 and 8.
TABLE_4: Table = {
    "simvp": ("SimVP", (0.245, 0.121, 0.011)),
    "plus-lka": ("+LKA", (0.260, 0.121, 0.010)),
    "plus-temporal": ("+TKA", (0.264, 0.125, 0.020)),
    "plus-consistency": ("+Temporal Consistency Constraint", (0.265, 0.130, 0.027)),
    "plus-day": ("+Day Embedding", (0.310, 0.153, 0.043)),
    "plus-hour": ("+Hour Embedding", (0.316, 0.151, 0.049)),
    "paper": ("+Sampling strategy", (0.321, 0.153, 0.050)),
}
IMAGE_MSE: Table = {  # from the text on the ablation, which gives no units
    "phydnet": ("PhyDNet", (74.73,)),
    "predrnn-v2": ("PredRNNV2", (99.25,)),
    "simvp": ("SimVP", (85.14,)),
    "simvp-v2": ("SimVP-V2", (84.22,)),
    "tau": ("TAU", (70.20,)),
    "swinlstm": ("SwinLSTM", (103.94,)),
    "paper": ("NPM", (66.51,)),
}
FIGURE_4: Table = {
    "prediff": ("PreDiff", (0.14,)),
    "paper": ("NPM", (0.29,)),
}  # mean CSI for 1 mm/h, from its text
