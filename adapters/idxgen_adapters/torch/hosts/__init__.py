"""All that idxgen knows about the insides of frameworks. Each file declares the private names that it relies on."""
