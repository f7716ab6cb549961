"""An order service: an API, a worker that takes payment, and the payment provider."""
