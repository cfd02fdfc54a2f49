"""The card that a team gets about a node pool, and the parts that it is made of."""
