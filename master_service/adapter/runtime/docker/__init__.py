"""The Docker backend, for containers and for virtualized runtimes such as gVisor."""
