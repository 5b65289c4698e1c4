"""What each command or public function does."""
