"""gRPC, which is the contract. It may import no other front end."""
