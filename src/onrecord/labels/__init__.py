"""What people say of answers: random samples, labels, corrections, and the datasets collected from them."""
