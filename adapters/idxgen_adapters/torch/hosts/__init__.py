"""All that idxgen knows about the insides of frameworks, a file for each. The tests pin every name used here."""
