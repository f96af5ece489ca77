"""What a server needs: who may ask, what they may ask for, and the jobs that it leads to."""
