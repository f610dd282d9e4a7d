"""The jobs, each as open → aggregate → estimate → publish, on whichever engine."""
