"""`lint-imports` holds the layers. This looks inside them, down to a package and its own modules."""

import grimp


def test_no_modules_import_each_other_even_for_types_or_by_way_of_others():
    graph = grimp.build_graph("tachy", "tachy_engines", exclude_type_checking_imports=False, cache_dir=None)
    assert graph.direct_import_exists(importer="tachy", imported="tachy.recognizer")  # For types alone.
    cycles = [
        (module, *way_back)
        for module in sorted(graph.modules)
        for imported in graph.find_modules_directly_imported_by(module)
        if (way_back := graph.find_shortest_chain(imported, module))
    ]
    assert cycles == []
