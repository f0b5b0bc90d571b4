"""Figures quoted from Elrefaei, Hua, Kim, Tran and Borrero, arXiv:2608.30103. None is ours."""

# (method, n): (mean objective, seconds), on the authors' instances and solver with a 3,600 s limit
TABLE_1 = {
    (method, n): figures
    for method, row in {
        "Graph4BiLO": [(0.58, 29.52), (0.99, 1049.44), (1.66, 3600), (2.10, 3600), (2.66, 3600)],
        "MibS": [(0.55, 2864.89), (1.81, 3600), (3.62, 3600), (4.89, 3600), (6.68, 3600)],
        "Neur2BiLO": [(0.54, 0.11), (0.97, 0.06), (1.65, 0.08), (2.07, 0.11), (2.62, 0.15)],
    }.items()
    for n, figures in zip((20, 40, 60, 80, 100), row, strict=True)
}
TABLE_2 = {
    ("Graph4BiLO", 40): (0.978, 2.92),
    ("Graph4BiLO", 60): (1.609, 5.81),
}
# Huber, MAE, RMSE, objective, seconds
TABLE_3 = {
    "depth 1": (0.01157, 0.1167, 0.1521, 0.540, 0.28),
    "depth 2": (0.01013, 0.1148, 0.1424, 0.600, 3.20),
    "depth 3": (0.01138, 0.1192, 0.1508, 0.651, 4.30),
    "depth 4": (0.01068, 0.1184, 0.1461, 0.577, 3.49),
    "depth 4, no broadcast": (0.01449, 0.1301, 0.1703, 0.706, 1.42),
}
# Layers 0 to 4, then after the broadcast
TABLE_4 = {
    "y": (0.931, 0.955, 0.892, 0.689, 0.947, 0.985),
    "c": (0.935, 0.889, 0.701, 0.890, 0.970, 1.000),
    "x": (0.736, 0.593, 0.991, 0.650, 0.986, 0.997),
}
DIAMETER = 4
# (with broadcast, what): the size of the network's MILP at n = 100, L = 2, d = 32
COUNTS = {
    (True, "binaries"): 28_896,
    (False, "binaries"): 19_264,
    (True, "continuous"): 57_792,
    (True, "rows"): 144_480,
}
