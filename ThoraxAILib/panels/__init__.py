"""The Qt parts that the modules are made of. They show the scene layer, and decide nothing."""
