"""What every other package needs: errors, progress, costs and the thread pool."""
