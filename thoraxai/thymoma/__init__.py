"""ThymomaStage: measuring a thymoma, and telling Masaoka-Koga stage I from stage II."""
