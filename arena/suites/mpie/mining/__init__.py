"""`arena mine mpie`: samples of people in contact, mined from video."""
