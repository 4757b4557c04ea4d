"""Cases, maps, figures, dashboards, reports and the `nowcast` command, built on `npm`."""
