"""One training epoch of the paper preset, ours against PyTorch Geometric, on the same batches."""

import time

import numpy as np
import torch
from torch_geometric.nn import GraphConv, HeteroConv, global_mean_pool

from gen_data import make_dataset
from lib.gnn.graph import RELATIONS, TYPES
from lib.gnn.settings import PAPER
from lib.learning.dataset import TRAIN
from lib.learning.run import Run
from train import run_epoch

EPOCHS = 4  # in turns; the fastest of each counts


class Peer(torch.nn.Module):
    """The same network, started from the same weights."""

    def __init__(self, W, settings):
        super().__init__()
        d = settings.width
        self.inputs = torch.nn.ModuleDict()
        self.broadcast = torch.nn.ModuleDict()
        for t in TYPES:
            self.inputs[t] = linear(W[f"input.{t}"][:-1], W[f"input.{t}"][-1])
            self.broadcast[t] = linear(W[f"broadcast.{t}.weight"], W[f"broadcast.{t}.bias"])
        self.layers = torch.nn.ModuleList()
        for layer in range(1, settings.depth + 1):
            convolutions = {}
            for t, s in RELATIONS:
                name, convolution = f"layer{layer}.{t}{s}", GraphConv((d, d), d)
                convolution.lin_rel = linear(W[f"{name}.neighbour"], W[f"{name}.bias"])
                convolution.lin_root = linear(W[f"{name}.self"], None)
                convolutions[t, "to", s] = convolution
            self.layers.append(HeteroConv(convolutions, aggr="sum"))
        self.readout = linear(W["readout.weight"][:, None], W["readout.bias"])

    def forward(self, X, edges, weights, graph, extras):
        def pool(H):
            return torch.cat([global_mean_pool(H[t], graph[t], len(extras)) for t in TYPES], 1)

        H = {t: self.inputs[t](X[t]) for t in TYPES}
        for layer in self.layers:
            H = {t: Z.relu() for t, Z in layer(H, edges, edge_weight_dict=weights).items()}
        g = pool(H)
        H = {t: self.broadcast[t](torch.cat([H[t], g[graph[t]]], 1)).relu() for t in TYPES}
        return self.readout(torch.cat([pool(H), extras], 1))


def linear(weight, bias):
    layer = torch.nn.Linear(*weight.shape, bias=bias is not None)
    layer.weight.data = torch.tensor(weight.T.copy())
    if bias is not None:
        layer.bias.data = torch.tensor(bias)
    return layer


def as_tensors(batch):
    X = {t: torch.tensor(batch.features[t][:, :-1]) for t in TYPES}
    X["x"][:, 0] = torch.tensor(batch.x[:, 0])
    entries = {(t, "to", s): batch.adjacency[t, s].tocoo() for t, s in RELATIONS}
    edges = {key: torch.tensor(np.array([A.col, A.row], np.int64)) for key, A in entries.items()}
    weights = {key: torch.tensor(A.data) for key, A in entries.items()}
    graph = {t: torch.repeat_interleave(torch.tensor(batch.counts[t])) for t in TYPES}
    return X, edges, weights, graph, torch.tensor(batch.extras)


def epoch_seconds(executor=None):
    """(ours, PyG's), after checking that both networks predict the same."""
    torch.set_num_threads(1)
    training = Run(make_dataset(PAPER, 0, executor=executor), PAPER, 0)
    batches, peer = training.examples.batches(TRAIN), Peer(training.network.W, PAPER)
    tensors = [(as_tensors(batch), torch.tensor(labels).float()) for batch, labels in batches]
    ours = training.network.forward(batches[0][0])[0]
    np.testing.assert_allclose(peer(*tensors[0][0]).detach().numpy(), ours, atol=1e-4)
    optimiser = torch.optim.AdamW(peer.parameters(), PAPER.learning_rate, fused=True)

    def peer_epoch():
        for inputs, labels in tensors:
            optimiser.zero_grad()
            torch.nn.functional.huber_loss(peer(*inputs), labels, delta=PAPER.huber).backward()
            optimiser.step()

    def seconds(epoch):
        start = time.perf_counter()
        epoch()
        return time.perf_counter() - start

    turns = [
        (seconds(lambda: run_epoch(training, batches)), seconds(peer_epoch)) for _ in range(EPOCHS)
    ]
    return np.min(turns, axis=0)
