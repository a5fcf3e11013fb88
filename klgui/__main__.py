from klgui.cli import main

raise SystemExit(main())
