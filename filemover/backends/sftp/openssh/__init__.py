"""`client: openssh`: the system's `ssh`, with filemover's own socket, trust and secrets."""
