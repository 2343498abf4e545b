"""report.html: one page that needs no other file, no network and no server."""
