"""`make e2e`: the image and the chart on a real kubelet, with real containers and a test DRA driver."""
