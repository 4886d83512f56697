"""What touches the local machine: servers, processes and files. Linux and macOS."""
