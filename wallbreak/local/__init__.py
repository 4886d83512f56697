"""What touches this machine: background servers, processes and durable writes."""
