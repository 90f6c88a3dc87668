"""What is served over HTTP, all by aiohttp. It is imported only when asked for, and imports no other front end."""
