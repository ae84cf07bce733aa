"""The network that predicts ratings, with its scale and its inputs."""
