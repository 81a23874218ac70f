"""Growing a suite and keeping it honest: drafts, imports, `doctor`, labels and calibration."""
