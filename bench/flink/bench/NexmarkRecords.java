package bench;

import java.io.IOException;
import org.apache.flink.core.memory.DataInputView;
import org.apache.flink.core.memory.DataOutputView;

/** What the Nexmark queries shuffle. A pair of numbers is an {@link Event}. */
final class NexmarkRecords {
    interface Scored {
        long score();
    }

    public static final class Resident extends Wire<Resident> {
        long id;
        String name;
        String city;
        String state;

        Resident set(long id, String name, String city, String state) {
            this.id = id;
            this.name = name;
            this.city = city;
            this.state = state;
            return this;
        }

        @Override
        public void write(DataOutputView out) throws IOException {
            out.writeLong(id);
            writeText(name, out);
            writeText(city, out);
            writeText(state, out);
        }

        @Override
        public void read(DataInputView in) throws IOException {
            id = in.readLong();
            name = readText(in);
            city = readText(in);
            state = readText(in);
        }

        @Override
        public void copyTo(Resident target) {
            target.set(id, name, city, state);
        }
    }

    public static final class Newcomer extends Wire<Newcomer> {
        long id;
        String name;
        long time;

        Newcomer set(long id, String name, long time) {
            this.id = id;
            this.name = name;
            this.time = time;
            return this;
        }

        @Override
        public void write(DataOutputView out) throws IOException {
            out.writeLong(id);
            writeText(name, out);
            out.writeLong(time);
        }

        @Override
        public void read(DataInputView in) throws IOException {
            id = in.readLong();
            name = readText(in);
            time = in.readLong();
        }

        @Override
        public void copyTo(Newcomer target) {
            target.set(id, name, time);
        }
    }

    public static final class Lot extends Wire<Lot> {
        long auction;
        long seller;
        long category;
        long opens;
        long expires;
        long price;

        Lot set(long auction, long seller, long category, long opens, long expires, long price) {
            this.auction = auction;
            this.seller = seller;
            this.category = category;
            this.opens = opens;
            this.expires = expires;
            this.price = price;
            return this;
        }

        @Override
        public void write(DataOutputView out) throws IOException {
            out.writeLong(auction);
            out.writeLong(seller);
            out.writeLong(category);
            out.writeLong(opens);
            out.writeLong(expires);
            out.writeLong(price);
        }

        @Override
        public void read(DataInputView in) throws IOException {
            auction = in.readLong();
            seller = in.readLong();
            category = in.readLong();
            opens = in.readLong();
            expires = in.readLong();
            price = in.readLong();
        }

        @Override
        public void copyTo(Lot target) {
            target.set(auction, seller, category, opens, expires, price);
        }
    }

    public static final class Offer extends Wire<Offer> {
        long auction;
        long price;
        long time;

        Offer set(long auction, long price, long time) {
            this.auction = auction;
            this.price = price;
            this.time = time;
            return this;
        }

        @Override
        public void write(DataOutputView out) throws IOException {
            out.writeLong(auction);
            out.writeLong(price);
            out.writeLong(time);
        }

        @Override
        public void read(DataInputView in) throws IOException {
            auction = in.readLong();
            price = in.readLong();
            time = in.readLong();
        }

        @Override
        public void copyTo(Offer target) {
            target.set(auction, price, time);
        }
    }

    public static final class Interest extends Wire<Interest> implements Scored {
        long auction;
        long bids;
        long windowEnd;

        Interest set(long auction, long bids, long windowEnd) {
            this.auction = auction;
            this.bids = bids;
            this.windowEnd = windowEnd;
            return this;
        }

        @Override
        public long score() {
            return bids;
        }

        @Override
        public void write(DataOutputView out) throws IOException {
            out.writeLong(auction);
            out.writeLong(bids);
            out.writeLong(windowEnd);
        }

        @Override
        public void read(DataInputView in) throws IOException {
            auction = in.readLong();
            bids = in.readLong();
            windowEnd = in.readLong();
        }

        @Override
        public void copyTo(Interest target) {
            target.set(auction, bids, windowEnd);
        }
    }

    public static final class HighBid extends Wire<HighBid> implements Scored {
        long auction;
        long bidder;
        long price;
        long time;
        String extra;

        HighBid set(long auction, long bidder, long price, long time, String extra) {
            this.auction = auction;
            this.bidder = bidder;
            this.price = price;
            this.time = time;
            this.extra = extra;
            return this;
        }

        @Override
        public long score() {
            return price;
        }

        @Override
        public void write(DataOutputView out) throws IOException {
            out.writeLong(auction);
            out.writeLong(bidder);
            out.writeLong(price);
            out.writeLong(time);
            writeText(extra, out);
        }

        @Override
        public void read(DataInputView in) throws IOException {
            auction = in.readLong();
            bidder = in.readLong();
            price = in.readLong();
            time = in.readLong();
            extra = readText(in);
        }

        @Override
        public void copyTo(HighBid target) {
            target.set(auction, bidder, price, time, extra);
        }
    }

    private NexmarkRecords() {}
}
