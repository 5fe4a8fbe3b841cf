"""Looks at a loader without disturbing it: explain, verify, preview, fingerprint and stats."""
