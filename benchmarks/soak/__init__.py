"""Many jobs through a farm whose processes are being killed."""
