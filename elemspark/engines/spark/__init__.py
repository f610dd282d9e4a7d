"""Everything that touches Spark. It computes with the DataFrame API alone, so Spark Connect works too."""
