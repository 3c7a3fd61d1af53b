site_name: Trispike
site_dir: build/site
strict: true
theme:
  name: readthedocs
  highlightjs: false  # the site then needs nothing from another host
extra_css:
  - site.css
plugins:
  - search
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
exclude_docs: "*.py"
nav:
  - Start here: index.md
  - Tutorials:
      - tutorials/device.md
      - tutorials/sensor.md
      - tutorials/verilog.md
      - tutorials/array.md
  - Guides to devices:
      - guides/fitting.md
      - guides/device-networks.md
      - guides/studies.md
  - Guides to networks:
      - guides/data.md
      - guides/signals.md
      - guides/training.md
      - guides/layers.md
      - guides/nir.md
      - guides/tracking.md
  - Guides to hardware:
      - guides/hardware.md
      - guides/ethernet.md
      - guides/verilog.md
      - guides/axi.md
      - guides/verification.md
      - guides/extending.md
  - Guides to the array:
      - guides/array.md
      - guides/array-hardware.md
      - guides/array-bring-up.md
  - Reference:
      - reference/glossary.md
      - reference/commands.md
      - Every command and option: reference/options.md
      - reference/design.md
      - Design keys: reference/design-keys.md
      - reference/devices.md
      - Device keys: reference/device-keys.md
      - reference/api.md
      - reference/rule.md
      - reference/model.md
      - reference/protocol.md
      - reference/architecture.md
  - Results:
      - results/performance.md
      - results/spiker.md
      - results/verilog.md
      - results/learning.md
      - results/devices.md
      - results/array.md
      - results/nir.md
      - results/tracking.md
      - results/verification.md
      - results/claims.md
