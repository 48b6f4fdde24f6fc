"""The outside world: model back ends, the judgment cache, the artifact store and files."""
