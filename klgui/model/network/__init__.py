"""The weights of the optional pretrained network, and the embeddings that it computes."""
