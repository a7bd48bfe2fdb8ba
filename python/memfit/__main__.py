from memfit._cli import main

raise SystemExit(main())
