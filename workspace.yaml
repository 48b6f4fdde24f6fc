load_from:
  - python_module:
      module_name: rubricate.orchestration.definitions
      location_name: rubricate
