"""PyTorch Geometric."""

from loaderlint.models.schema import Kind, Library, Model

TORCH_GEOMETRIC = Library(
    "torch_geometric",
    {
        "**DataLoader **DataListLoader": Model(
            Kind.LOADER, parameters="dataset batch_size shuffle"
        ),
        "**NeighborLoader **ClusterLoader **HGTLoader": Model(Kind.LOADER, parameters="dataset"),
        "datasets.[A-Z]*": Model(Kind.DATASET, is_indexed=True),
        "**Sampler": Model(Kind.SAMPLER),
    },
    sample_hooks="get",
)
