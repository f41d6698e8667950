"""The folder that `install` puts on the path. Each module here gives way to a stand-in."""
