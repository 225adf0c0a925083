"""One function for each RPC: check the request, apply the memory rules, build the reply."""
