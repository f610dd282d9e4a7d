"""The jobs, each as read → summarize → estimate → publish. Spark is imported only when a job needs it."""
