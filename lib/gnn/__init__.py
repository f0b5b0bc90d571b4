"""The graph, the network, and the network as a function of the decision."""
