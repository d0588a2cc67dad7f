import graphlib

import grimp


def test_the_sdks_modules_import_each_other_in_no_circle():
    """Unlike the project's import contracts, this counts imports that are only for types."""
    graph = grimp.build_graph("sandward.client", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("sandward.client.transfer") < order.index("sandward.client.files")
